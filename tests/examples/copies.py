import shutil

from tests.support.project import ROOT


def copy_example(project, name):
    """Into the test's own folder, without what a developer's runs have left beside it."""
    left = shutil.ignore_patterns(".swarm", "*.lock", "data", "__pycache__")
    shutil.copytree(ROOT / "examples" / name, project.folder, ignore=left, dirs_exist_ok=True)
