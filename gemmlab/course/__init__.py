"""What the lessons call: the grader, the solutions, a photograph and recorded studies."""

from gemmlab.course.exercises import solution
from gemmlab.course.grading import Grade, grade
from gemmlab.course.materials import Recording, photograph, recorded

__all__ = ["Grade", "Recording", "grade", "photograph", "recorded", "solution"]
