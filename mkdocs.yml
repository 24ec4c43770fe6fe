site_name: typed-blackboard
strict: true
use_directory_urls: false
exclude_docs: "*.py\n__pycache__/"
hooks: [docs/site_hooks.py]
not_in_nav: /source/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            docstring_section_style: list
            # Many functions take their options as **options, and document each by name.
            docstring_options: {warn_unknown_params: false, warn_missing_types: false, returns_multiple_items: false, returns_named_value: false}
nav:
  - index.md
  - tutorial.md
  - existing-agents.md
  - recipes.md
  - Writing agents: [agents.md, promotions.md, tools.md, sources.md, rules.md, chat.md, learning.md, teams.md, patterns.md, models.md, events.md, promise.md]
  - Memory:
      - memory/README.md
      - memory/recall.md
      - memory/kinds.md
      - memory/files.md
      - memory/policies.md
      - memory/inheritance.md
      - memory/inventory.md
  - Running agents: [async.md, durability.md, governance.md, looking-back.md, cli.md, console.md, deployment.md]
  - Examples: [examples.md, code-review.md]
  - Reference: [glossary.md, reference.md, comparison.md, performance.md, architecture.md]
