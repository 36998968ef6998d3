"""TDA, BCA, ReTA, MCP and MCP++ in the manner of ``plain_equations``. Each gives logits."""

import math

import torch

from tests.plain_equations import Item, Plain, adamw_step, entropy, low, mean, nce, norm, prototypes, push


class PlainTDA(Plain):
    def __init__(self, text, settings):
        super().__init__(text, settings)
        self.negative = self.cache()

    def pos(self, f):
        return torch.tensor([float(sum(self.A(f @ item.f) for item in queue)) for queue in self.queues], dtype=f.dtype)

    def neg(self, f):
        items = [item for queue in self.negative for item in queue]
        return 0.117 * sum(torch.exp(-(1 - f @ item.f)) * ((item.p > 0.03) & (item.p < 1)) for item in items)

    def step(self, views):
        x = self.look(views, self.W)
        push(self.queues[x.y], Item(x.h, x.f), 3)
        if 0.2 < x.h < 0.5:
            push(self.negative[x.y], Item(x.h, x.f, p=x.p), 2)
        return x.z + self.pos(x.f) - self.neg(x.f)


class PlainBCA(Plain):
    def __init__(self, text, settings):
        super().__init__(text, settings)
        self.Pi = torch.eye(self.C).double()
        self.k, self.l = [settings.centre_count] * self.C, [settings.prior_count] * self.C

    def step(self, views):
        x = self.look(views, self.W)
        q = x.z.softmax(0) @ self.Pi
        y = int(q.argmax())
        if q[y] > self.s.centre_threshold:
            self.W[y] = norm((self.k[y] * self.W[y] + x.f) / (self.k[y] + 1))
            self.k[y] += 1
        if q[y] > self.s.prior_threshold:
            self.Pi[y] = (self.l[y] * self.Pi[y] + q) / (self.l[y] + 1)
            self.l[y] += 1
        return q.log()


def exploration_loss(self, x):
    """Section A.1 of DLAE's supplement: fills the exploratory cache, and gives L_conf as a function of the logits."""
    h = self.explore(x, self.explored)
    if not self.s.cgec:
        return lambda z: 0
    push(self.explored[x.y], Item(float(h), x.f, self.now), self.s.capacity)
    classes, v = prototypes(self.explored)
    return lambda z: entropy((z + self.cache_term(x.f, classes, norm(v))).softmax(0))


class PlainReTA(Plain):
    def __init__(self, text, settings, prompts):
        super().__init__(text, settings)
        ranked = [
            sorted(rows, key=lambda t: sum(t @ other for other in rows) - t @ t) for rows in norm(prompts.double())
        ]
        thirds = [torch.stack([norm(mean(rows[: m * (len(rows) // 3)])) for rows in ranked]) for m in (1, 2)]
        self.T = torch.stack([*thirds, self.W])
        self.disagreements = 0

    def step(self, views):
        s, T, self.W = self.s, norm(self.T), self.T[2]
        x = self.look(views if s.pooled else views[:1], T[2])
        B = torch.linalg.svd(T[2]).Vh[: min(64, self.C)]
        votes = [int((T_m @ (B.T @ B @ x.f)).argmax()) for T_m in T]
        winner = max(sorted(votes), key=votes.count)
        w = s.vote_weight * math.log(3 / votes.count(winner) * (2 if winner != x.y else 1))
        self.disagreements += w > 0
        L_conf = exploration_loss(self, x)
        push(self.queues[x.y], Item(x.h * (1 + w), x.f), 3)
        classes, v = prototypes(self.queues)

        def cache(f):
            return self.cache_term(f, classes, norm(v))

        def loss(T):
            z, centre = x.B * (100 * T[2] @ x.f), T.mean(0)
            total = entropy((z + cache(x.f)).softmax(0)) + L_conf(z)
            total = total + s.lambda_align * nce(v, (T[2] if s.vote_weight >= 0.5 else centre)[classes])
            if w == 0:
                spread = [(T_m - centre - (T_m - centre)[x.y]) ** 2 for T_m in T]
                g = [x.B * (100 * centre @ f) + 100**2 / 2 / 4 * sum(S @ f**2 for S in spread) for f in views]
                total = total + s.lambda_spread * mean(-g[i].log_softmax(0)[x.y] for i in low(g))
            return total

        (T,) = adamw_step(loss, [self.T], s.lr)
        query = self.look(views if s.pooled else views[:1], T[2], x)
        q = query.z + cache(query.f)
        q_i = [query.B * (100 * T.mean(0) @ f) + cache(f) for f in ([query.f] if s.pooled else views)]
        self.T = self.average(self.T, T, q)
        return (s.plain_share * q.softmax(0) + (1 - s.plain_share) * mean(q_i[i].softmax(0) for i in low(q_i))).log()


class PlainMCP(PlainTDA):
    def __init__(self, text, settings):
        super().__init__(text, settings)
        self.aligned, self.M = self.cache(), self.cache()
        self.too_far = self.rescued = 0

    def p_text(self, views, W, B):
        z = [B * (100 * W @ f) for f in views]
        return mean(z[i].softmax(0) for i in low(z))

    def step(self, views):
        s, W = self.s, self.W
        x = self.look(views if s.pooled else views[:1], W)
        p_text = self.p_text(views, W, x.B)
        y1 = int(p_text.argmax())
        L_conf = exploration_loss(self, x)
        push(self.queues[x.y], Item(x.h, x.f), s.capacity)

        queue, mu = self.aligned[y1], 0.8 * mean(k.f for k in self.M[y1]) + 0.2 * W[y1] if self.M[y1] else W[y1]
        if len(queue) < s.capacity or (views[0] - mu).norm() < (max(queue, key=lambda k: k.key).f - mu).norm():
            push(queue, Item(entropy(p_text), views[0]), s.capacity)
        else:
            self.too_far += 1
        for c in (x.y, y1):
            self.M[c] = self.queues[c] + self.aligned[c]

        if 0.2 < x.h < 0.5:
            p = (x.z + self.pos(x.f)).softmax(0)
            if 0.2 < (h := entropy(p) / self.log_c) < 0.5:
                push(self.negative[p.argmax()], Item(h, x.f, p=p), 3)
            elif h <= 0.2:
                push(self.queues[p.argmax()], Item(h, x.f), s.capacity)
                self.rescued += 1

        (classes, v), neg, query = prototypes(self.M), self.neg(x.f), x
        if hasattr(s, "lr"):

            def loss(W, v):
                z = x.B * (100 * W @ x.f)
                n = [norm(mean(k.f for k in self.negative[c])) if self.negative[c] else 0 * x.f for c in classes]
                contrast = mean(torch.log(1 - v_c @ n_c + 1e-7) for v_c, n_c in zip(v, n, strict=True))
                confidence = entropy((z + self.cache_term(x.f, classes, v) - neg).softmax(0))
                return confidence + 0.5 * nce(v, W[classes]) - 0.2 * contrast + L_conf(z)

            W, v = adamw_step(loss, [W, v], s.lr)
            query = self.look(views if s.pooled else views[:1], W, x)
            p_text = self.p_text(views, W, query.B)

        p_proto = (query.z + self.cache_term(query.f, classes, v) - neg).softmax(0)
        keys = [[t, *(norm(k.f) for k in M_c)] for t, M_c in zip(self.W, self.M, strict=True)]
        r = torch.stack([norm(sum(torch.exp(-5.5 * (1 - views[0] @ k)) * k for k in of_class)) for of_class in keys])
        return (p_text + s.memory_weight * (100 * r @ views[0]).softmax(0) + s.prototype_weight * p_proto).log()
