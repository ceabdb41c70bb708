"""Downloads and reads the published benchmark data sets.

Each data set's module has a `load(settings, data_dir, cache_dir)` that returns a `Dataset`.

- Graph labels: `zinc`, `qm9`, `ogb`, `peptides` and `counting`.
- Expressivity: `exp`, `csl` and `brec_pairs`.
- Node labels: `planetoid`, `airports` and `node_counting`.
- Links: `seal`.
- Helpers: `download` fetches files, `pickles` reads pickles safely, and `ogb_library` imports OGB.
"""
