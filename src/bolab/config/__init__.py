"""From arguments and YAML files to plain recipes. The only package that knows Hydra."""
