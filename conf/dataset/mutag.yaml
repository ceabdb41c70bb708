name: mutag
reader: tu
