"""A real model's training, stopped and resumed in new processes."""

import json
import os

from hub_models import download
from processes import run_ranks


def test_distilgpt2_under_fsdp_resumes_on_any_number_of_ranks(tmp_path):
    source = download("distilbert/distilgpt2")

    def run(name, ranks):
        code = f"""
        import sys
        sys.path.insert(0, {os.path.dirname(__file__)!r})
        import resume_job
        resume_job.main({name!r}, {source!r}, {str(tmp_path)!r})
        """
        return [json.loads(output) for output in run_ranks(code, ranks, timeout=600)]

    uninterrupted = run("save", 2)
    saved = uninterrupted[0]["saved"]
    assert uninterrupted[0]["later"] != saved
    assert uninterrupted[0]["losses"] != uninterrupted[1]["losses"]
    for ranks in (2, 1, 3):
        results = run("resume", ranks)
        for result in results:
            assert result.pop("by their reader") == result.pop("from their writer") == saved
            assert result["saved"] == saved
        if ranks == 2:
            assert results == uninterrupted
