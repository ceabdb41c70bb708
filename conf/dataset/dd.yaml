name: dd
reader: tu
