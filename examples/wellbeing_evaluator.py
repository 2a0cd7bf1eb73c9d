"""An evaluator of worlds. It is a benchmark, adds measures to eval and sweep, and scores replays.

terrarium bench --mod examples/wellbeing_evaluator.py --benchmark wellbeing --system forager
"""

from terrarium import BaseEvaluator, register_benchmark


@register_benchmark(name="wellbeing")
class Wellbeing(BaseEvaluator):
    scores_worlds = True

    def evaluate(self, problem, run_result):
        health = run_result["state"].agents["Needs"]["health"]
        meals = run_result["events"]["ate"]
        return {
            "final_answer": run_result["final_answer"],
            "score": run_result["measures"]["survival"] * health.mean() if len(health) else 0,
            "first_meal": meals["tick"][0] if len(meals) else None,
        }
