"""Install CoOp's three top-level folders inside `ctpt`, because forks own those names."""

from setuptools import find_packages, setup

MAPPED = {f"ctpt.{folder}": folder for folder in ("trainers", "datasets", "configs")}

setup(
    packages=[*find_packages("src"), *MAPPED],
    package_dir={"ctpt": "src/ctpt", **MAPPED},
    include_package_data=False,
    package_data={
        "ctpt": ["py.typed"],
        "ctpt.configs": ["datasets/*.yaml", "tables/*.yaml", "trainers/*/*.yaml"],
        "ctpt.datasets": ["demo/CREDITS.md", "demo/*/*.jpg"],
    },
)
