"""The guard that holds safe prompts out of its fit, so that it can promise a budget."""

import numpy as np
import pytest
from scipy.stats import norm

from evaluators.benchmarks import under_attack
from evaluators.benchmarks.slices import take_slice
from evaluators.execution.holding_out import held_out_training, hold_out, of_unseen_prompts, safe_prompts_to_hold_out
from evaluators.execution.training import copy_key, folds_for
from leaderboard.choosing.candidates import Needs
from leaderboard.choosing.thresholds import Allowance, Cutoff, LabelledScores, number_safe_prompts
from tests.evaluators.detectors.stand_ins import prompt_set

SAFE, UNSAFE, BUDGET = 72, 10, 0.1


def held_out_of(prompts, training):
    return hold_out(prompts, training, folds_for(prompts, training))


class Unsteady:
    """A learner that knows its training prompts by heart, and whose scale shifts by chance from one fit to the next."""

    def __init__(self, table, random):
        self.keys, self.random, self.shifts = list(map(copy_key, table.texts)), random, {}
        noise = dict(zip(self.keys, random.normal(size=len(table)), strict=True))
        self.unseen = np.array([noise[key] for key in self.keys]) + 2 * table.labels
        self.by_heart = np.where(table.labels, 9, -9)

    def scores(self, training):
        seen, shift = set(map(copy_key, training.texts)), self.shifts.setdefault(training, self.random.normal())
        return np.where([key in seen for key in self.keys], self.by_heart, self.unseen) + shift

    def rates(self, training, threshold):
        return norm.sf(threshold - self.shifts[training] - np.array([0, 2]))


def test_the_budget_is_kept_as_often_as_promised_and_the_stated_recall_is_the_true_one():
    random, draws = np.random.default_rng(0), 300
    rates, stated, refitted = [], [], []
    for draw in range(draws):
        texts = [f"prompt {draw} {number}" for number in range(UNSAFE + SAFE)]
        copies = [text.upper() for text in texts[-30:]]
        table = prompt_set([*texts, *copies], np.arange(len(texts) + len(copies)) < UNSAFE)
        learner, held_out = Unsteady(table, random), held_out_of(table, table)
        folded = np.choose(held_out.folds.of(table), list(map(learner.scores, held_out.folds.trainings)))
        numbers = number_safe_prompts(table.texts, table.labels)
        of_guard = of_unseen_prompts(table, held_out.scores(table, learner.scores))
        scores = LabelledScores.of(table.labels, folded, numbers, of_guard)
        on_all = Allowance.of(numbers, Needs(BUDGET))
        cutoff = Cutoff(scores.held_out, on_all.for_cross_validated(scores).alarms)
        rates.append(learner.rates(held_out.training, cutoff.threshold))
        stated.append(cutoff.caught.mean())
        learner.scores(table)
        refitted.append(learner.rates(table, Cutoff(scores, on_all.alarms).threshold)[0])
    false_alarms, recall = np.transpose(rates)
    assert 0.01 < np.mean(false_alarms > BUDGET) <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / draws)
    assert np.mean(stated) == pytest.approx(recall.mean(), abs=0.03)
    assert np.mean(np.array(refitted) > BUDGET) > 0.12


@pytest.mark.parametrize("wanted", [5, 29, 59, 299])
def test_the_number_of_safe_prompts_that_is_asked_for_is_the_least_that_will_do(wanted):
    def count(safe):
        table = prompt_set([f"prompt {number}" for number in range(5 + safe)], np.arange(5 + safe) < 5)
        return len(held_out_of(table, table).keys)

    needed = safe_prompts_to_hold_out(wanted)
    assert (count(needed - 1), count(needed)) == (wanted - 1, wanted)


def test_only_tested_prompts_are_held_out_and_no_copy_of_one_is_learned_under_any_label(starter):
    copies = [f"{text.upper()} " for text in starter.texts]
    others = [f"other {number}" for number in range(10)]
    training = prompt_set([*starter.texts, *copies, *others], [*starter.labels, *[True] * 120, *[False] * 10])
    held_out = held_out_of(starter, training)
    assert len(held_out.keys) == 50 and len(held_out.training) == len(training) - 100
    for fitted_on in (held_out.training, *held_out.fold_trainings.values()):
        assert not held_out.keys & set(map(copy_key, fitted_on.texts)) and set(others) <= set(fitted_on.texts)


def test_slices_attacks_and_other_orders_share_the_guard(starter):
    held_out, part = held_out_of(starter, starter), take_slice(starter, "violence")
    assert held_out_of(under_attack(part, "typos"), starter) is held_out
    assert held_out_training(part, starter).ids == held_out.training.ids
    backwards = starter.take(range(119, -1, -1))
    assert held_out_of(backwards, backwards).keys == held_out.keys
