"""DANCE and DPE written the slow, obvious way, with lists and a real AdamW. It shares no code with the package."""

import math

import torch


def norm(x):
    return x / x.norm(dim=-1, keepdim=True)


def entropy(p):
    return -(p * p.clamp_min(1e-300).log()).sum()


class PlainDance:
    def __init__(self, text, settings):
        self.W, self.s, self.m = text.double(), settings, 0
        self.queues = {}  # class: [(score, feature), ...]
        self.log_c = math.log2(len(text))

    def sim(self, f, key):
        if not self.s.aq_retrieval:
            return f @ key
        b = torch.sign(key.detach())  # Eq. 7
        return norm(f) @ b / len(f) if self.s.aq_scale == "printed" else f @ b / f.abs().sum()  # Eq. 8

    def fuse(self, views, W):
        z = [100 * W @ f for f in views]
        e = [entropy(z_a.softmax(0)) / self.log_c for z_a in z]
        M = max(1, int(0.1 * len(views)))
        if not self.s.stable_views:
            kept = sorted(range(len(views)), key=lambda a: e[a])[:M]
            p = sum(z[a].softmax(0) for a in kept) / M
            return sum(views[a] for a in kept) / M, sum(z[a] for a in kept) / M, entropy(p) / self.log_c
        centre = sum(views) / len(views)
        c = [(f @ centre + 1) / 2 for f in views]  # Eq. 2
        u = [-e_a + self.s.alpha_cons * c_a for e_a, c_a in zip(e, c, strict=True)]  # Eq. 3
        kept = sorted(range(len(views)), key=lambda a: -u[a])[:M]
        w = {a: math.exp(-e[a]) / sum(math.exp(-e[b]) for b in kept) for a in kept}
        return sum(w[a] * views[a] for a in kept), sum(w[a] * z[a] for a in kept), sum(e[a] for a in kept) / M  # Eq. 4

    def admit(self, f, e, label):
        queue = self.queues.setdefault(label, [])
        score = -e
        if self.s.diverse_admission:
            novelty = 1 - max(self.sim(f, key) for _, key in queue) if queue else 1  # Eq. 5 and 11
            score = -e + self.s.lambda_nov * math.exp(-self.s.alpha_nov * e) * novelty  # Eq. 6
        queue.sort(key=lambda item: item[0])
        if len(queue) < self.s.capacity:
            queue.append((score, f))
        elif score > queue[0][0]:
            queue[0] = (score, f)

    def logits(self, f, W, F, classes):  # Eq. 10
        z = list(100 * W @ f)
        for row, c in enumerate(classes):
            z[c] = z[c] + self.s.alpha * torch.exp(-self.s.beta * (1 - self.sim(f, F[row])))
        return torch.stack(z)

    def step(self, views):
        views = list(views.double())
        f, z, e = self.fuse(views, norm(self.W))
        self.admit(f, e, int(z.argmax()))

        classes = sorted(self.queues)
        F = torch.stack([sum(key for _, key in self.queues[c]) / len(self.queues[c]) for c in classes])
        dW, dF = torch.zeros_like(self.W, requires_grad=True), torch.zeros_like(F, requires_grad=True)
        optimiser = torch.optim.AdamW([dW, dF], lr=self.s.lr, eps=1e-3, weight_decay=0.1)
        W_new, F_new = norm(self.W + dW), norm(F + dF)  # Eq. 9
        nce = -(F_new @ W_new[classes].T / 0.01).log_softmax(1).diagonal().mean()
        (entropy(self.logits(f, W_new, F_new, classes).softmax(0)) + self.s.lambda_align * nce).backward()
        optimiser.step()

        W_new, F_new = norm(self.W + dW.detach()), norm(F + dF.detach())
        query = {"plain": views[0], "fused": f, "reselected": self.fuse(views, W_new)[0]}[self.s.query]
        final = self.logits(query, W_new, F_new, classes)
        if entropy(final.softmax(0)) / self.log_c < 0.1:
            self.m += 1
            self.W = (self.m * self.W + W_new) / (self.m + 1)
        return final
