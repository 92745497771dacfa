# `make docs` builds the site. docs/site/hooks.py adds the reference and the files outside docs/.
site_name: widedeep
site_dir: build/site
hooks: [docs/site/hooks.py]
exclude_docs: |
  /site/*.py
  __pycache__/
not_in_nav: /files/

theme:
  name: material
  font: false  # or it would load fonts from the network
  icon:
    logo: material/table-large
  features:
    - content.code.copy
    - navigation.footer
    - navigation.tabs
    - navigation.top
    - search.highlight
    - toc.follow
extra_css: [site/site.css]
extra:
  generator: false
  polyfills: [site/iframe-worker.js]
plugins:
  - search:
      separator: '[\s\-,:=\[\]()"/]+|\.(?!\d)'
  - offline

markdown_extensions:
  - attr_list
  - def_list
  - sane_lists
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # Anchors as GitHub makes them.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Start:
      - tutorial.md
      - files/examples/census.ipynb.md
  - Guides:
      - Data: [data.md, config.md, spark.md, storage.md]
      - Training: [training.md, improving.md, tuning.md, distributed.md, python.md, scikit-learn.md]
      - Tasks: [ranking.md, recommending.md, estimator.md]
      - Evaluating: [evaluation.md, promoting.md, drift.md]
      - Serving:
          - export.md
          - serving.md
          - clients.md
          - logging.md
          - canary.md
          - tls.md
          - kubernetes.md
          - production.md
      - extending.md
      - errors.md
  - Reference:
      - reference.md  # the generated pages follow it
      - rules.md
      - formats.md
      - benchmarks.md
      - limits.md
      - architecture.md
      - files/CHANGELOG.md
