# Your own network: dataset=edges dataset.path=FILE [dataset.nodes=FILE] dataset.level=node|link|graph
name: edges
reader: edges
directed: false
