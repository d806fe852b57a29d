# One ranking that serves two labels. The table has a row per query and document;
# docs/tables.md shows how to make it from files in LibSVM form.
name: ranking
problem:
  factory: table
  args:
    path: data/ranking/rank.parquet
    dropout: 0.3
    objectives:
      relevance: {kind: ranking, target: label, query: query}
      other: {kind: ranking, target: f100, query: query}
rays: 8
train: {epochs: 20, batch_size: 16, lr: 0.001}   # a batch is 16 queries
front: {relevance_ndcg: max, other_ndcg: max}
