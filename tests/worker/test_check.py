import pytest

import paretosweep as ps
from tests.conftest import ROOT, inline, job, write_job


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (
            job(rays=[{"preference": {"a": 1, "bb": 1}}]),
            "rays.0.preference: .* no loss 'bb'. Did you mean 'b'",
        ),
        (job(rays=[{"preference": {"a": 1}}]), "'b' is missing"),
        (job(front={"scor": "max"}), "Did you mean 'score'"),
        (job(bounds=["c<1"]), "no objective or metric 'c'"),
        (job(options={"mu": 1}), "options.mu: xwc-mgda has no such option"),
        (job(args={"name": 1}), "problem.args.name: .* Did you mean 'names'"),
        (job(tune={"space": {"problem.args.aprt": [1, 2]}}), "Did you mean 'apart'"),
        (job(placement="adaptiv"), "not a placement. Did you mean 'adaptive'"),
        (job(args={"names": [str(i) for i in range(65)]}), "65 objectives. The limit is 64"),
        (job("faulty", {"fault": "batch mean"}), "batch"),
        (job("bowl"), "no function 'bowl'. Did you mean 'bowls'"),
        (job(problem="absent.py:problem"), "there is no file 'absent.py'"),
        (job(problem="absent.module:problem"), "there is no module 'absent.module'"),
        (job(problem="digit"), "Did you mean 'digits'"),
        (job("faulty"), "missing a required argument: 'fault'"),
        (job("faulty", {"fault": "detached"}), "'b' has no gradient"),
        (job("faulty", {"fault": "vector"}), r"'b' has shape \(3,\)"),
        (job("faulty", {"fault": "float"}), "'b' is a float"),
        (job("faulty", {"fault": "shared"}), "returns the same 'x' each time"),
        (job("faulty", {"fault": "none"}), "returned a NoneType"),
        (job("faulty", {"fault": "file"}), "absent.csv.*Relative paths"),
    ],
)
def test_a_job_that_does_not_fit_its_problem_is_explained(values, message):
    with pytest.raises(ps.InputError, match=message):
        ps.check(inline(values))


def test_check_in_the_command_line(cli, tmp_path):
    assert "rate_gap" in cli("check", ROOT / "jobs/template/job.yaml")
    error = cli("check", write_job(tmp_path, job(resources={"gpus": 64})), code=2)
    assert "resources.gpus: a trial asks for 64" in error
    assert "Traceback" not in error
