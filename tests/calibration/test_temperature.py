import numpy as np
import pytest
import torch
import torch.nn.functional as F

from ctpt.calibration.temperature import fit_temperature, rescale
from ctpt.errors import InputError
from ctpt.experiments.finished import SavedAnswers, finish
from ctpt.experiments.folder import RunFolder
from support import read_predictions, read_results


def overconfident(count, temperature, seed=0):
    """Log-probabilities that are calibrated at `temperature`, and labels drawn to suit."""
    generator = torch.Generator().manual_seed(seed)
    logits = 2 * torch.randn(count, 5, generator=generator)
    labels = torch.multinomial(logits.softmax(-1), 1, generator=generator)[:, 0]
    return (temperature * logits).log_softmax(-1).numpy(), labels.numpy()


def write_run(path, seed):
    path.mkdir(parents=True)
    folder, settings = RunFolder(path), {"trainer": "TPT", "backbone": "RN50", "dataset": "Demo"}
    folder.claim(settings, list("abcde"))
    with folder.journal().appending() as out:
        for index, (row, label) in enumerate(zip(*overconfident(400, 3, seed), strict=True)):
            record = {
                "index": index,
                "path": f"{index}.jpg",
                "label": int(label),
                "atfd": 0.5,
                "image_hash": "",
            }
            best = {"prediction": int(row.argmax()), "confidence": float(np.exp(row.max()))}
            out.append(record | best, row)
    finish(folder, SavedAnswers.read(folder.path), {"settings": settings, "unreadable": []}, {})
    return path


@pytest.mark.parametrize("true", [0.4, 3.0])
def test_the_fit_is_the_one_that_lbfgs_finds(true):
    log_probs, labels = overconfident(3000, true)
    temperature = torch.ones((), dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.LBFGS([temperature], 0.5, 200, line_search_fn="strong_wolfe")

    def loss():
        optimiser.zero_grad()
        scaled = torch.tensor(log_probs).double() / temperature.abs()
        (value := F.cross_entropy(scaled, torch.tensor(labels))).backward()
        return value

    optimiser.step(loss)
    assert fit_temperature(log_probs, labels) == pytest.approx(abs(temperature.item()), rel=1e-3)
    assert fit_temperature(log_probs, labels) == pytest.approx(true, rel=0.1)


def test_answers_with_no_best_temperature_are_refused():
    log_probs, _ = overconfident(50, 1)
    with pytest.raises(InputError, match="no mistakes"):
        fit_temperature(log_probs, log_probs.argmax(1))
    with pytest.raises(InputError, match="chance"):
        fit_temperature(log_probs, log_probs.argmin(1))


def test_a_scaled_run_is_a_finished_run_with_the_same_labels(cli, tmp_path):
    fit, run = write_run(tmp_path / "fit", 0), write_run(tmp_path / "tpt" / "seed1", 1)
    for _ in range(2):  # the second time finds it done
        cli("temperature", fit, run)
    scaled = tmp_path / "tpt,temperature" / "seed1"
    before, after = read_results(run), read_results(scaled)
    temperature = after["settings"]["temperature"]
    assert temperature == fit_temperature(*overconfident(400, 3, 0))
    assert (after["n"], after["accuracy"]) == (400, before["accuracy"])
    assert after["ece"] < before["ece"] / 2
    expected = rescale(np.load(run / "log_probs.npy"), temperature)
    np.testing.assert_allclose(np.load(scaled / "log_probs.npy"), expected, atol=1e-5)
    assert read_predictions(scaled)[7]["confidence"] == pytest.approx(np.exp(expected[7].max()))
    assert f"* ece: {after['ece']:.2f}%" in (scaled / "log.txt").read_text()

    assert "scaled already" in cli("temperature", fit, scaled, status=1).err
    assert "in place" in cli("temperature", fit, run, "--output-dir", run, status=1).err
    assert "no finished run" in cli("temperature", fit, tmp_path / "absent", status=1).err
