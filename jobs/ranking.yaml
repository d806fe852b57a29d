# One ranking that serves two labels. The table has a row per query and document;
# docs/tables.md shows how to make it from files in LibSVM form.
name: ranking
problem:
  factory: table
  args:
    path: data/ranking/rank.parquet
    objectives:
      relevance: {kind: ranking, target: label, query: query}
      other: {kind: ranking, target: f100, query: query}
rays: 8
