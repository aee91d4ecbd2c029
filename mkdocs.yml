site_name: hostcast
site_dir: build/site
theme:
  name: readthedocs
  highlightjs: false
strict: true
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            heading_level: 3
            inherited_members: true
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false
nav:
  - index.md
  - tutorial.md
  - Guides: [observers.md, brokers.md, researchers.md]
  - Reference: [commands.md, api.md, inputs.md, reference.md, catalogues.md]
  - Methods and figures: [methods.md, light-curves.md, accuracy.md, papers.md, speed.md, limits.md, credits.md]
  - troubleshooting.md
  - Development: [architecture.md, extending.md]
