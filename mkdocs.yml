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
  - Start here: [tutorial.md, assistant.md, existing-agents.md, promise.md, recipes.md]
  - Workflows: [agents.md, promotions.md, patterns.md]
  - Assistants: [tools.md, sources.md, rules.md, chat.md, learning.md, teams.md]
  - Models and memory: [models.md, events.md, memory/README.md, memory/recall.md, memory/files.md]
  - Running agents: [console.md, cli.md, governance.md, looking-back.md, durability.md, async.md, deployment.md]
  - Examples: [examples.md, code-review.md]
  - Less often needed: [memory/kinds.md, memory/policies.md, memory/inheritance.md, memory/inventory.md, extras.md]
  - Reference: [glossary.md, reference.md, guarantees-in-detail.md, comparison.md, performance.md, architecture.md]
