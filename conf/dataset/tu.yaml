# Your own folder (dataset.path=DIR) or any published set (dataset.name=COLLAB), with all its features.
name: tu
reader: tu
node_attributes: true
edge_labels: true
edge_attributes: true
