name: reddit_binary
reader: tu
