"""TPT, DiffTPT, GS-Bias, CoOp and prompt selection, against plain and slow versions of their specifications."""

import os

import open_clip
import pytest
import torch
import torch.nn.functional as F

from dance_lightning import InputError, StreamClassifier, create_method
from dance_lightning.backbone.context import read_context
from dance_lightning.backbone.encoder import Encoder
from dance_lightning.backbone.patches import patch_features
from dance_lightning.backbone.weights import find_weights
from tests.support import TINY_CLIP, picture, save_picture, synthetic_stream

NAMES = ["cat", "dog", "sea lion"]
CPU = torch.device("cpu")


def entropy(probabilities):
    return -(probabilities * probabilities.log()).sum()


def lowest_entropy(logits, count):
    return sorted(range(len(logits)), key=lambda row: float(entropy(logits[row].detach().double().softmax(0))))[:count]


def mean_entropy(logits):
    return entropy(logits.double().softmax(1).mean(0))


@pytest.fixture(scope="module")
def clip(backbone):
    return open_clip.create_model(backbone).eval().requires_grad_(False)


def plain_text(clip, context):
    """[start, context, name, ".", end] at all 77 positions, through open_clip's untouched model."""
    tokens = open_clip.tokenize([f"{'X ' * len(context)}{name}." for name in NAMES])
    embedded = clip.token_embedding(tokens)
    embedded = torch.cat([embedded[:, :1], context.expand(len(NAMES), -1, -1), embedded[:, 1 + len(context) :]], 1)
    hidden = clip.ln_final(clip.transformer(embedded + clip.positional_embedding, attn_mask=clip.attn_mask))
    return F.normalize(hidden[range(len(NAMES)), tokens.argmax(1)] @ clip.text_projection, dim=1)


def plain_tpt(clip, start, views, kept, steps):
    context = start.clone().requires_grad_()
    optimiser = torch.optim.AdamW([context], lr=5e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.01)
    for _ in range(steps):
        optimiser.zero_grad()
        mean_entropy(100 * views[kept] @ plain_text(clip, context).T).backward()
        optimiser.step()
    return 100 * plain_text(clip, context.detach()) @ views[0]


def save_checkpoint(path, context):
    """As CoOp's trainer writes it, with the scheduler and optimiser objects that a safe load refuses."""
    optimiser = torch.optim.SGD([torch.nn.Parameter(context.clone())], lr=0.002)
    scheduler = {"successor": torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 50)}
    state = {"ctx": context.half(), "token_prefix": torch.zeros(1000, 1, 16)}
    torch.save({"state_dict": state, "optimizer": optimiser.state_dict(), "scheduler": scheduler}, path)
    return context.half().float()


@pytest.mark.parametrize(("name", "coop"), [("tpt", False), ("tpt", True), ("difftpt", False)])
def test_prompt_tuning_equals_its_specification(backbone, clip, tmp_path, name, coop):
    torch.manual_seed(0)
    start = clip.token_embedding(open_clip.tokenize("a photo of a")[0, 1:5])
    if coop:
        start = save_checkpoint(tmp_path / "model.pth.tar-50", 0.02 * torch.randn(6, 16))
    context = tmp_path / "model.pth.tar-50" if coop else None
    method = StreamClassifier(NAMES, method=name, backbone=backbone, context=context, cache_dir=tmp_path).method
    torch.testing.assert_close(method.text, plain_text(clip, start))  # with a context, this is CoOp alone

    for views in F.normalize(torch.randn(3, 128 if name == "difftpt" else 64, 16), dim=2):
        logits = 100 * views @ plain_text(clip, start).T
        kept, steps = lowest_entropy(logits, 6), 1
        if name == "difftpt":
            similar = sorted(range(1, 128), key=lambda row: -F.cosine_similarity(logits[row], logits[0], dim=0))
            candidates = [0, *similar[:101]]
            kept, steps = [candidates[row] for row in lowest_entropy(logits[candidates], 30)], 4
        expected = plain_tpt(clip, start, views, kept, steps)
        assert (expected - logits[0]).abs().max() > 0.05
        torch.testing.assert_close(method.step(views).logits, expected, rtol=0, atol=2e-3)


def plain_gs_bias(text, views, patches, alpha, beta):
    z, y = 100 * views @ text.T, 100 * patches @ text.T
    b_g = b_s = e_g = e_s = torch.zeros(len(text))
    for step in range(1, 6):
        u_g, u_s = (0.9 * b_g + 0.1 * e_g).requires_grad_(), (0.9 * b_s + 0.1 * e_s).requires_grad_()
        loss_g = mean_entropy((z + u_g)[lowest_entropy(z + u_g, 4)])
        loss_s = mean_entropy((y + u_s)[(y + u_s).softmax(0).sum(1).topk(16).indices])
        if step == 1:
            first = loss_g
        elif abs(loss_g - first) / first > 0.25:
            break
        (loss_g + loss_s).backward()
        kappa, e_g, e_s = 1 if step == 1 else 0.9, u_g.detach(), u_s.detach()
        b_g, b_s = b_g - alpha * kappa * u_g.grad, b_s - beta * kappa * u_s.grad
    return z[0] + (0.9 * b_g + 0.1 * e_g) + (0.9 * b_s + 0.1 * e_s)


@pytest.mark.parametrize(("dataset", "alpha", "beta"), [("aircraft", 1, 1.5), ("cars", 10, 1), ("dtd", 1, 1)])
def test_gs_bias_equals_its_specification(dataset, alpha, beta):
    text, stream = synthetic_stream(samples=15, views=48)
    method = create_method("gs_bias", text, dataset=dataset)
    for views, patches in (rows.split([8, 40]) for rows in stream):
        expected = plain_gs_bias(text, views, patches, alpha, beta)
        torch.testing.assert_close(method.step(views, patches).logits, expected, rtol=0, atol=2e-3)


def test_prompt_selection_equals_its_specification():
    text, stream = synthetic_stream(samples=25)
    torch.manual_seed(0)
    prompts = [F.normalize(row + 0.05 * torch.randn(7 + label, 32), dim=1) for label, row in enumerate(text)]
    method = create_method("dance", text, prompt_features=prompts, select_prompts=True, lr=0)
    supports = [[] for _ in text]
    for (feature,) in stream:
        label = int(method.step(feature[None]).logits.argmax())
        pool, rivals = prompts[label], torch.cat([text[:label], text[label + 1 :]])
        supports[label].append([(100 * torch.cat([row[None], rivals]) @ feature).softmax(0)[0] for row in pool])
        reliability, picked = torch.tensor(supports[label]).mean(0), {}
        while len(picked) < round(0.3 * len(pool)):
            nearest = [max((row @ pool[j] for j in picked), default=(pool @ row).mean()) for row in pool]
            score, best = max((reliability[j] + 1 - nearest[j], j) for j in range(len(pool)) if j not in picked)
            picked[best] = score
        selected = F.normalize(torch.stack(list(picked.values())).softmax(0) @ pool[list(picked)], dim=0)
        expected = F.normalize(10 * text[label] + len(supports[label]) * selected, dim=0)
        torch.testing.assert_close(method.text[label], expected, rtol=0, atol=1e-4)


def test_patches_are_those_of_open_clip(backbone, clip):
    images = torch.randn(2, 3, 32, 32)
    tokens = clip.visual._pool(clip.visual.transformer(clip.visual._embeds(images)))[1]
    ours = patch_features(Encoder(find_weights(backbone), CPU).model.visual, images)
    torch.testing.assert_close(ours, F.normalize(tokens @ clip.visual.proj, dim=2))

    def resnet(embed_dim):
        vision = {"image_size": 64, "layers": (1, 1, 1, 1), "width": 8}
        return open_clip.CLIP(embed_dim, vision, {**TINY_CLIP["text_cfg"], "vocab_size": 9}).visual.eval()

    visual, images = resnet(128), torch.randn(2, 3, 64, 64)
    (stage,) = visual.forward_intermediates(images, [3])["image_intermediates"]
    torch.testing.assert_close(patch_features(visual, images), F.normalize(stage).flatten(2).mT)
    with pytest.raises(InputError, match="RN50 and for ViTs"):
        patch_features(resnet(16), images)


@pytest.mark.parametrize("name", ["tpt", "difftpt", "gs_bias"])
def test_the_command_line_and_python_agree_and_features_are_stored(cli, backbone, tmp_path, name):
    for index in range(4):
        save_picture(tmp_path / f"inbox/{index}.png", index)
        for other in range(1 + index):
            save_picture(tmp_path / f"generated/{index}/{other}.png", [index, 1 + other])
    options = ["--data.root", "inbox", "--data.classes", str(NAMES), "--data.views", 4, "--model.method", name]
    options += ["--data.generated", "generated"] if name == "difftpt" else []
    cold = cli("predict", *options)
    stored = sorted(cli.cache.rglob("*"))
    warm = cli("predict", *options)
    assert (cold.encoded, warm.encoded) == (16 + 10 * (name == "difftpt"), 0)
    assert (cold.predictions, sorted(cli.cache.rglob("*"))) == (warm.predictions, stored)

    classifier = StreamClassifier(NAMES, method=name, backbone=backbone, views=4, cache_dir=tmp_path)
    for index, row in enumerate(cold.rows):
        generated = sorted(tmp_path.glob(f"generated/{index}/*")) if name == "difftpt" else []
        assert classifier.classify(picture(index), generated).confidence == pytest.approx(
            float(row["confidence"]), abs=0.01
        )


def test_a_checkpoint_runs_no_code(tmp_path):
    class Trap:
        def __init__(self, *call):
            self.call = call

        def __reduce__(self):
            return self.call

    torch.save({"ctx": torch.ones(4, 16), "x": Trap(open, (str(tmp_path / "made"), "w"))}, tmp_path / "one")
    assert read_context(tmp_path / "one").shape == (4, 16)
    torch.save({"ctx": torch.ones(4, 16), "x": Trap(os.mkdir, (str(tmp_path / "made"),))}, tmp_path / "two")
    with pytest.raises(InputError, match="not a CoOp checkpoint"):
        read_context(tmp_path / "two")
    assert not (tmp_path / "made").exists()


def test_what_these_methods_lack_is_named(cli, photos, tmp_path):
    def refused(*options):
        return cli.refuses("test", "--data.root", photos, *options)

    save_picture(tmp_path / "generated/cat/0/0.png", 0)
    save_checkpoint(tmp_path / "of each class", torch.zeros(3, 4, 16))
    save_checkpoint(tmp_path / "wide", torch.zeros(4, 512))
    assert "--data.generated DIR" in refused("--model.method", "difftpt")
    assert "23 of 24 samples" in refused("--model.method", "difftpt", "--data.generated", "generated")
    assert "in one template" in refused("--model.method", "tpt", "--data.templates", "seven")
    assert "in one template" in refused("--model.method", "tpt", "--data.templates", "{} texture.")
    assert "only runs eagerly" in refused("--model.method", "tpt", "--model.step", "compiled")
    assert "all classes share" in refused("--data.context", "of each class")
    assert "not a CoOp checkpoint" in refused("--data.context", photos / "cat/0.png")
    assert "16 wide" in cli.fails("test", "--data.root", photos, "--data.context", "wide")
    with pytest.raises(InputError, match="takes the text tower"):
        create_method("tpt", torch.eye(3))
    with pytest.raises(InputError, match="patch features"):
        create_method("gs_bias", torch.eye(3)).step(torch.eye(3))
