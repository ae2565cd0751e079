site_name: SCD
site_description: Change detection for learning agents and event or sensor streams
strict: true
use_directory_urls: false # so that the site can be read from a folder
exclude_docs: |
  /hooks.py
  __pycache__/
not_in_nav: /repository/
hooks: [docs/hooks.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false # it is loaded from another site

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [shared, client]
          options:
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false

nav:
  - Start: index.md
  - Tutorials:
      - Your own learner: tutorials/own-learner.md
      - Stable-Baselines3: tutorials/stable-baselines3.md
      - A sensor table or a log: tutorials/logs-and-sensors.md
  - Using SCD: [verdicts.md, python.md, tables.md, clients.md, memory.md, sb3.md, cli.md, files.md]
  - The server: [http.md, dashboard.md, operations.md]
  - How it works: [method.md, method-discrete.md, method-continuous.md, method-series.md, actions-alone.md]
  - Experiments: [experiments.md, grid.md, pendulum.md, benchmarks.md]
  - Look-up: [glossary.md, reference.md, repository/CHANGELOG.md, contributing.md]
