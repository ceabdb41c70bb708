name: nci109
reader: tu
