site_name: otree
site_description: Oblique decision trees, scorecards and boosting for scikit-learn
site_dir: build/site
strict: true
exclude_docs: |
  *.py
  __pycache__
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

extra_css: [site.css]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false
            docstring_style: null
            extensions: [docs/reference/docstrings.py]
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.snippets: { check_paths: true }
  - pymdownx.superfences
  - toc: { permalink: true }

nav:
  - Getting started: index.md
  - Guide:
      - choosing.md
      - data.md
      - scorecards.md
      - reading.md
      - deploying.md
  - Walk-throughs:
      - credit.md
      - pricing.md
  - Further topics:
      - parallel.md
      - multilabel.md
      - comparing.md
      - benchmarks.md
      - how-it-works.md
      - switching.md
      - questions.md
  - Reference:
      - reference/models.md
      - reference/functions.md
      - reference/multilabel.md
      - reference/stats.md
      - reference/datasets.md
      - reference/format.md
      - reference/changelog.md
