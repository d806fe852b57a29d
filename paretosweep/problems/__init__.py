"""Built-in problems, by the names that job files use. They rely on the public contract alone."""

BUILT_IN = {
    "digits": "paretosweep.problems.digits:problem",
    "lora": "paretosweep.problems.lora:problem",
    "multi_fashion": "paretosweep.problems.multi_fashion:problem",
    "table": "paretosweep.problems.table.problem:problem",
    "text": "paretosweep.problems.text:problem",
    "vlmop2": "paretosweep.problems.vlmop2:problem",
}
