"""An evaluator for a data set with field names of its own.

terrarium bench --mod examples/calculator_system.py --mod examples/quiz_evaluator.py \
    --system calculator --benchmark quiz
"""

from terrarium import BaseEvaluator, register_benchmark

FIELDS = {"id": "number", "problem": "question", "solution": "answer"}


@register_benchmark(name="quiz", normalization_keys=FIELDS, problems="quiz.jsonl")
class Quiz(BaseEvaluator):
    def evaluate(self, problem, run_result):
        answer = run_result["final_answer"]
        return {"final_answer": answer, "score": self.verify_answer(answer, problem["solution"])}
