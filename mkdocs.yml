# For Zensical. Build the site with: python tools/docs_site.py
site_name: parlkit
docs_dir: build/pages
use_directory_urls: false
theme:
  font: false # it would come from another host
  features: [navigation.top, content.code.copy]
markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}} # as on GitHub
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [tools/docs_site.py]
            filters: public
            heading_level: 2
            show_root_toc_entry: false
            show_source: false
            merge_init_into_class: true
            separate_signature: true
            show_signature_annotations: true
            docstring_section_style: list
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
nav:
  - README.md
  - Start:
      - docs/install.md
      - docs/systems.md
      - docs/tutorial.md
      - docs/controller.md
      - docs/notebooks.md
      - docs/parl.md
      - docs/sb3.md
  - Train:
      - docs/training.md
      - docs/limits.md
      - docs/troubleshooting.md
      - docs/outliers.md
      - docs/precision.md
      - docs/runs.md
      - docs/commands.md
      - docs/distributed.md
      - docs/integrations.md
  - Bring your own:
      - docs/own-env.md
      - docs/envs.md
      - docs/masks.md
      - docs/models.md
      - docs/own-algorithm.md
      - docs/new-algorithm.md
      - docs/offline.md
      - docs/datasets.md
  - Algorithms:
      - docs/algorithms/choosing.md
      - docs/algorithms/ppo.md
      - docs/algorithms/dqn.md
      - docs/algorithms/qrdqn.md
      - docs/algorithms/continuous.md
      - docs/algorithms/categorical.md
      - docs/algorithms/hierarchy.md
      - docs/algorithms/iql.md
      - docs/algorithms/cql.md
  - Kinds of task:
      - docs/algorithms/sets.md
      - docs/algorithms/games.md
      - docs/algorithms/multi-agent.md
      - docs/algorithms/team-rewards.md
      - docs/algorithms/recurrent.md
      - docs/algorithms/goals.md
      - docs/algorithms/atari.md
  - Results:
      - docs/results.md
      - docs/speed.md
      - docs/results/defaults.md
      - docs/results/control.md
      - docs/results/limits.md
      - docs/results/sets.md
      - docs/results/games.md
      - docs/results/teams.md
      - docs/results/goals.md
      - docs/results/atari.md
      - docs/results/offline.md
      - docs/results/references.md
      - docs/results/actors.md
      - docs/results/fuzzer.md
      - docs/results/installs.md
  - API reference:
      - docs/api.md
      - reference/parlkit.md
      - reference/parlkit.agents.md
      - reference/parlkit.algorithms.md
      - reference/parlkit.algorithms.advantages.md
      - reference/parlkit.algorithms.losses.md
      - reference/parlkit.cli.md
      - reference/parlkit.compat.md
      - reference/parlkit.datasets.md
      - reference/parlkit.distributed.md
      - reference/parlkit.engine.md
      - reference/parlkit.envs.md
      - reference/parlkit.models.md
      - reference/parlkit.recipes.md
      - reference/parlkit.recipes.groups.md
      - reference/parlkit.replay.md
      - reference/parlkit.schedules.md
      - reference/parlkit.sweeps.md
      - reference/parlkit.training.md
  - Inside:
      - docs/architecture.md
      - docs/engine.md
      - docs/operations.md
      - docs/formats.md
      - CONTRIBUTING.md
      - CHANGELOG.md
  - 中文:
      - README.zh.md
      - docs/tutorial.zh.md
