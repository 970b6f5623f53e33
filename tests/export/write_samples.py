"""Writes the stored samples of format 2. Once a release has that format, never run it again."""

import json
import pickle
from pathlib import Path

from stored_models import RECIPES_2, fitted, outputs, scores, stored_rows

from otree import save

if __name__ == "__main__":
    folder, rows, lines = Path(__file__).parent / "version-2", stored_rows(), []
    folder.mkdir(exist_ok=True)
    models = {name: fitted(name) for name in RECIPES_2}
    for name, model in models.items():
        save(model, folder / f"{name}.json")
        results = {method: result.tolist() for method, result in outputs(model, rows).items()}
        lines.append(f'"{name}": {json.dumps(results | {"scores": scores(model, rows)})}')
    (folder / "outputs.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    (folder / "all.pickle").write_bytes(pickle.dumps(models, protocol=4))
