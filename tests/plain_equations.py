"""DANCE, DPE and DLAE written the slow, obvious way: lists, float64, a real AdamW, and no code of the package's."""

import math
from dataclasses import dataclass
from types import SimpleNamespace

import torch

OFF = dict.fromkeys(["stable_views", "diverse_admission", "aq_retrieval", "dla", "cgec", "pooled"], False)


def norm(x):
    return x / x.norm(dim=-1, keepdim=True)


def entropy(p):
    return -(p * p.clamp_min(1e-300).log()).sum()


def mean(rows):
    rows = list(rows)
    return sum(rows) / len(rows)


def low(logits):
    """The indices of the tenth of lowest entropy."""
    return sorted(range(len(logits)), key=lambda i: entropy(logits[i].softmax(0)))[: max(1, len(logits) // 10)]


def nce(Q, R):
    return -(norm(Q) @ norm(R).T / 0.01).log_softmax(1).diagonal().mean()


def adamw_step(loss, matrices, lr):
    residuals = [torch.zeros_like(X, requires_grad=True) for X in matrices]
    optimiser = torch.optim.AdamW(residuals, lr=lr, eps=1e-3, weight_decay=0.1)
    loss(*(norm(X + dX) for X, dX in zip(matrices, residuals, strict=True))).backward()
    optimiser.step()
    return [norm(X + dX.detach()) for X, dX in zip(matrices, residuals, strict=True)]


@dataclass(eq=False)
class Item:
    key: float  # the smallest keys stay
    f: torch.Tensor
    time: int = 0
    p: torch.Tensor = None


def push(queue, item, capacity):
    if len(queue) == capacity and item.key < (worst := max(queue, key=lambda old: old.key)).key:
        queue.remove(worst)
    if len(queue) < capacity:
        queue.append(item)


def prototypes(cache):
    """The classes that have items, and their mean features."""
    classes = [c for c, queue in enumerate(cache) if queue]
    return classes, torch.stack([mean(item.f for item in cache[c]) for c in classes])


class Plain:
    """The notation that the methods share, and DLAE's two algorithms."""

    def __init__(self, text, settings):
        self.s = SimpleNamespace(**OFF | settings.model_dump())
        self.W = self.W0 = norm(text.double())
        self.C, self.log_c, self.m, self.now = len(text), math.log2(len(text)), 0, 0
        self.queues, self.explored = self.cache(), self.cache()
        self.n, self.mu = [1] * self.C, [0] * self.C
        self.flips = self.agings = 0

    def __call__(self, views):
        self.now += 1
        return self.step(list(norm(views.double())))

    def cache(self):
        return [[] for _ in range(self.C)]

    def A(self, s):
        return self.s.alpha * torch.exp(-self.s.beta * (1 - s))

    def cache_term(self, f, classes, keys, sim=torch.dot):
        rows = dict(zip(classes, keys, strict=True))
        return torch.stack([self.A(sim(f, rows[c])) if c in rows else f.new_zeros(()) for c in range(self.C)])

    def summary(self, views, z):
        kept = low(z)
        p = mean(z[i].softmax(0) for i in kept)
        return mean(views[i] for i in kept), mean(z[i] for i in kept), p, entropy(p) / self.log_c

    def look(self, views, W, first=None):
        """Algorithm A1, lines 3 to 18."""
        _, z, p, _ = self.summary(views, [100 * W @ f for f in views])
        y_clip, B = int(z.argmax()), 1
        if self.s.dla:
            d = p[y_clip] - self.mu[y_clip]
            B = torch.stack([torch.exp(-self.s.dla_alpha * n / sum(self.n) * (1 - d)) for n in self.n])
            B = first.B if first and self.s.dla_when == "once" else B
        f, z, p, h = self.summary(views, [B * (100 * W @ f) for f in views])
        return SimpleNamespace(f=f, z=z, p=p, h=h, y=int(z.argmax()), y_clip=y_clip, B=B)

    def explore(self, x, cache):
        """Algorithm A1, lines 19 to 22, and Algorithm A2, lines 1 to 12. Gives h."""
        self.mu[x.y] = (self.mu[x.y] * (self.n[x.y] - 1) + x.p[x.y]) / self.n[x.y]
        self.n[x.y] += 1
        if not self.s.cgec:
            return x.h
        t = norm(self.W)
        if self.s.tcf_when == "always" or len(cache[x.y]) == self.s.capacity:
            for item in cache[x.y]:
                if norm(self.W0)[x.y] @ item.f > t[x.y] @ item.f:
                    growth = math.exp(self.s.tcf_eta * (self.now - item.time))
                    item.key *= growth if item.key > 0 else 2 - growth  # DANCE's keys can be negative
                    item.time, self.agings = self.now, self.agings + 1
        self.flips += x.y != x.y_clip
        return x.h * torch.exp(-self.s.scf_beta * t[x.y] @ t[x.y_clip]) if x.y != x.y_clip else x.h

    def average(self, old, new, final):
        if entropy(final.softmax(0)) / self.log_c >= 0.1:
            return old
        self.m += 1
        return (self.m * old + new) / (self.m + 1)


class PlainDance(Plain):
    def sim(self, f, key):
        if not self.s.aq_retrieval:
            return f @ key
        b = torch.sign(key.detach())  # Eq. 7
        return norm(f) @ b / len(f) if self.s.aq_scale == "printed" else f @ b / f.abs().sum()  # Eq. 8

    def summary(self, views, z):
        if not self.s.stable_views:
            return super().summary(views, z)
        e = [entropy(z_a.softmax(0)) / self.log_c for z_a in z]
        centre = mean(views)
        c = [(f @ centre + 1) / 2 for f in views]  # Eq. 2
        u = [-e_a + self.s.alpha_cons * c_a for e_a, c_a in zip(e, c, strict=True)]  # Eq. 3
        kept = sorted(range(len(views)), key=lambda a: -u[a])[: max(1, int(0.1 * len(views)))]
        w = {a: math.exp(-e[a]) / sum(math.exp(-e[b]) for b in kept) for a in kept}
        f_t, z_t = sum(w[a] * views[a] for a in kept), sum(w[a] * z[a] for a in kept)  # Eq. 4
        return f_t, z_t, z_t.softmax(0), mean(e[a] for a in kept)

    def score(self, f, e, queue):
        if not self.s.diverse_admission:
            return -e
        novelty = 1 - max(self.sim(f, item.f) for item in queue) if queue else 1  # Eq. 5 and 11
        return -e + self.s.lambda_nov * math.exp(-self.s.alpha_nov * e) * novelty  # Eq. 6

    def step(self, views):
        x = self.look(views, norm(self.W))
        score = self.score(x.f, self.explore(x, self.queues), self.queues[x.y])
        push(self.queues[x.y], Item(-float(score), x.f, self.now), self.s.capacity)
        classes, F = prototypes(self.queues)

        def loss(W, F):
            z = x.B * (100 * W @ x.f) + self.cache_term(x.f, classes, F, self.sim)
            return entropy(z.softmax(0)) + self.s.lambda_align * nce(F, W[classes])

        W, F = adamw_step(loss, [self.W, F], self.s.lr)  # Eq. 9
        query = self.look({"plain": views[:1], "fused": [x.f], "reselected": views}[self.s.query], W, x)
        final = query.z + self.cache_term(query.f, classes, F, self.sim)  # Eq. 10
        self.W = self.average(self.W, W, final)
        return final
