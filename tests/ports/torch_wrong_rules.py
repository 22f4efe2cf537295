"""Faulty ports of the rules beyond Adam's."""

from tests.ports import torch_rules as right
from tests.ports.catalogue import caught_by


@caught_by("dense_updates", "factor 1 - momentum")
class MomentumAsAverage(right.SGD):
    def push(self, g, h):
        return (1 - h["momentum"]) * h["lr"] * g


@caught_by("each_option", "nesterov is ignored")
class NesterovIgnored(right.SGD):
    def ahead(self, b, g, h):
        return b


@caught_by("changing_rate")
class VelocityRescaledByNewRate(right.SGD):
    def change(self, x, g, state, h):
        self.slot(state, "b", x).mul_(state.get("lr", h["lr"]) / h["lr"])
        state["lr"] = h["lr"]
        return super().change(x, g, state, h)


@caught_by("combinations", "momentum_0")
class PlainPathStallsInFloat16(right.SGD):
    def change(self, x, g, state, h):
        is_stalled = not h["momentum"] and x.element_size() == 2
        return super().change(x, g, state, h) * (not is_stalled)


@caught_by("dense_updates", "square root")
class RMSpropWithoutRoot(right.RMSprop):
    def root(self, v):
        return v


@caught_by("each_option", "centered is ignored")
class CenteredIgnored(right.RMSprop):
    def settings(self, group):
        return {**group, "centered": False}


@caught_by("dense_updates", "from before this gradient")
class SquaresAddedAfterStep(right.Adagrad):
    def accumulated(self, v, g):
        old = v.clone()
        v.addcmul_(g, g)
        return old


@caught_by("dense_updates", "initial_accumulator_value is ignored")
class AccumulatorStartsAtZero(right.Adagrad):
    def settings(self, group):
        return {**group, "first": 0.0}


@caught_by("dense_updates", "includes the rate")
class RateInsideStepAverage(right.Adadelta):
    def remembered(self, u, h):
        return h["lr"] * u


@caught_by("dense_updates", "absolute value")
class MaximumOfSignedGradient(right.Adamax):
    def size(self, g):
        return g


@caught_by("dense_updates", "running product")
class ProductForgotten(right.NAdam):
    def product(self, state, mu):
        return mu


@caught_by("dense_updates", "before the sign is taken")
class AverageBeforeSign(right.Lion):
    def change(self, x, g, state, h):
        m = self.average(state, "m", g, h["betas"][1])
        return h["lr"] * (m.lerp(g, 1 - h["betas"][0]).sign() + h["weight_decay"] * x)


@caught_by("dense_updates", "as L2")
class DecayInsideSign(right.Lion):
    def change(self, x, g, state, h):
        return super().change(x, g + h["weight_decay"] * x, state, {**h, "weight_decay": 0})


@caught_by("dense_updates", "mean from before")
class SurprisedByOldMean(right.AdaBelief):
    def surprise(self, g, old, new):
        return g - old


@caught_by("dense_updates", "before its update")
class AgreesWithOldAverage(right.AddSign):
    def belief(self, g, state, h):
        old = self.slot(state, "m", g).clone()
        super().belief(g, state, h)
        return old


@caught_by("dense_updates", "upside down")
class TrustUpsideDown(right.LAMB):
    def trust(self, weight, step):
        return super().trust(step, weight)


@caught_by("cancelling_gradients", "norm zero")
class ZeroWeightsStayZero(right.LAMB):
    def trust(self, weight, step):
        return weight / step if step > 0 else 1.0


@caught_by("large_variables")
class NormOfFirstChunk(right.LAMB):
    def norm(self, x):
        return x.reshape(-1)[:32768].norm() if x is not self.weight else x.norm()

    def change(self, x, g, state, h):
        self.weight = x
        return super().change(x, g, state, h)


@caught_by("dense_updates", "not clipped")
class UpdateNeverClipped(right.Adafactor):
    def clipped(self, u, h):
        return u


@caught_by("sizes_and_ranks")
class RowsOfAllMatricesPooled(right.Adafactor):
    def total(self, rows):
        return rows.mean()


@caught_by("dense_updates", "output_axis=1")
class ScaledByInputs(right.Muon):
    def scale(self, rows, columns):
        return super().scale(columns, rows)


@caught_by("dense_updates", "not scaled by the matrix's shape")
class NotScaledByShape(right.Muon):
    def scale(self, rows, columns):
        return 1


@caught_by("dense_updates")
class ReshapedNotTransposed(right.Muon):
    def turned_back(self, u):
        return u.reshape(u.shape[::-1])


@caught_by("sizes_and_ranks", "is transposed")
class SquaresLeftTransposed(right.Muon):
    def is_tall(self, u):
        return u.shape[0] >= u.shape[1]

    def turned_back(self, u):
        return u.T if u.shape[0] < u.shape[1] else u


@caught_by("dense_updates", "Nesterov term is missing")
class MuonWithoutNesterov(right.Muon):
    def ahead(self, g, m, h):
        return m


@caught_by("dense_updates", "iteration too few")
class FourIterations(right.Muon):
    iterations = 4


@caught_by("evaluation_weights", "the weights for evaluation are wrong")
class EvaluatesWithZ(right.ScheduleFree):
    def for_evaluation(self, state):
        return state["z"]
