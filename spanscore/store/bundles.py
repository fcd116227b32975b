"""A copy of a model folder that needs no network, because it carries its base encoders."""

import shutil
from pathlib import Path

from spanscore.io.outputs import new_folder
from spanscore.store.folders import open_model
from spanscore.store.manifest import carried_name


def write_bundle(folder: Path, task: str, output: Path) -> Path:
    """Copy the finished model `folder` of `task` into the new folder `output`, and return that."""
    # Not at the top: the hub's client is slow to import, and `verify` and `--help` come through here.
    from spanscore.store.hub import locate_base

    manifest = open_model(folder, task)
    manifest.require_intact(folder, manifest.files)
    with new_folder(output) as target:
        sources = {name: folder / name for name in manifest.files}
        for part in manifest.parts:
            if (base := part.base) and not base.folder:
                snapshot = locate_base(folder, base)
                base.folder = carried_name(base.hashes)
                for name, digest in base.hashes.items():
                    sources[f"{base.folder}/{name}"] = snapshot / name
                    manifest.files[f"{base.folder}/{name}"] = digest
        for name, source in sources.items():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target / name)
        manifest.write(target)
    return output
