name: nci1
reader: tu
