name: enzymes
reader: tu
