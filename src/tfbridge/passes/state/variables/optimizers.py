"""The updates of TensorFlow's optimizers. Operands are positional, and attributes are keywords."""

from collections.abc import Callable

from tfbridge.dialects import tf
from tfbridge.ir import Hook
from tfbridge.passes.state.variables.slots import Slot
from tfbridge.passes.state.variables.terms import Term, select

optimizer = Hook[Callable[..., None]]()
"""By what follows `Apply` in the names of the dense and the sparse op."""


@optimizer("GradientDescent")
def _gradient_descent(var: Slot, lr: Term, grad: Term) -> None:
    old = var.read()
    var.assign(old - grad * lr)


@optimizer("Momentum")
def _momentum(
    var: Slot, accum: Slot, lr: Term, grad: Term, momentum: Term, *, use_nesterov: bool
) -> None:
    accum.assign(velocity := accum.read() * momentum + grad)
    var.subtract(grad * lr + velocity * (momentum * lr) if use_nesterov else velocity * lr)


@optimizer("KerasMomentum")
def _keras_momentum(
    var: Slot, accum: Slot, lr: Term, grad: Term, momentum: Term, *, use_nesterov: bool
) -> None:
    accum.assign(velocity := accum.read() * momentum - (step := grad * lr))
    var.add(velocity * momentum - step if use_nesterov else velocity)


@optimizer("Adagrad")
def _adagrad(var: Slot, accum: Slot, lr: Term, grad: Term, *, update_slots: bool) -> None:
    total = accum.read() + grad * grad if update_slots else accum.read()
    var.subtract(lr * grad / total.sqrt())
    accum.assign(total)


@optimizer("AdagradV2")
def _adagrad_v2(
    var: Slot, accum: Slot, lr: Term, epsilon: Term, grad: Term, *, update_slots: bool
) -> None:
    total = accum.read() + grad * grad if update_slots else accum.read()
    var.subtract(lr * grad / (total.sqrt() + epsilon))
    accum.assign(total)


@optimizer("AdagradDA")
def _adagrad_dual_averaging(
    var: Slot, sums: Slot, squares: Slot, grad: Term, lr: Term, l1: Term, l2: Term, step: Term
) -> None:
    steps = Term(step.b, tf.build(step.b, "Cast", step.value, DstT=grad.value.type.element))
    sums.assign(total := sums.read() + grad)
    squares.assign(energy := squares.read() + grad.square())
    shrunk = select(l1 > 0, total.sign() * (abs(total) - l1 * steps).maximum(0), total)
    var.assign(-lr * shrunk / (l2 * steps * lr + energy.sqrt()))


@optimizer("Adadelta")
def _adadelta(
    var: Slot, accum: Slot, updates: Slot, lr: Term, rho: Term, epsilon: Term, grad: Term
) -> None:
    accum.assign(energy := accum.read() * rho + grad.square() * (1 - rho))
    earlier = updates.read()
    step = (earlier + epsilon).sqrt() * (energy + epsilon).apply("Rsqrt") * grad
    var.subtract(step * lr)
    updates.assign(earlier * rho + step.square() * (1 - rho))


def _adam_moments(m: Slot, v: Slot, *operands: Term) -> tuple[Term, Term, Term, Term]:
    """One, the corrected rate, and the two new moments."""
    beta1_power, beta2_power, lr, beta1, beta2, grad = operands
    one = grad.lift(1)
    rate = lr * ((one - beta2_power).sqrt() / (one - beta1_power))
    mean = beta1 * m.read() + (one - beta1) * grad
    return one, rate, mean, beta2 * v.read() + (one - beta2) * grad.square()


@optimizer("Adam")
def _adam(var: Slot, m: Slot, v: Slot, *operands: Term, use_nesterov: bool) -> None:
    *rates, beta1, beta2, epsilon, grad = operands
    one, rate, mean, energy = _adam_moments(m, v, *rates, beta1, beta2, grad)
    direction = mean * beta1 + (one - beta1) * grad if use_nesterov else mean
    var.subtract(rate * direction / (energy.sqrt() + epsilon))
    m.assign(mean)
    v.assign(energy)


@optimizer("AdamWithAmsgrad")
def _amsgrad(var: Slot, m: Slot, v: Slot, peak: Slot, *operands: Term) -> None:
    *rates, epsilon, grad = operands
    _, rate, mean, energy = _adam_moments(m, v, *rates, grad)
    peak.assign(highest := peak.read().maximum(energy))
    var.subtract(rate * mean / (highest.sqrt() + epsilon))
    m.assign(mean)
    v.assign(energy)


@optimizer("AdaMax")
def _adamax(var: Slot, m: Slot, v: Slot, *operands: Term) -> None:
    beta1_power, lr, beta1, beta2, epsilon, grad = operands
    old = m.read()
    m.assign(mean := old + (grad - old) * (1 - beta1))
    v.assign(norm := (beta2 * v.read()).maximum(abs(grad)))
    var.subtract(lr / (1 - beta1_power) * (mean / (norm + epsilon)))


@optimizer("RMSProp")
def _rms_prop(var: Slot, ms: Slot, mom: Slot, *operands: Term) -> None:
    lr, rho, momentum, epsilon, grad = operands
    one = grad.lift(1)
    ms.assign(energy := ms.read() * rho + grad.square() * (one - rho))
    mom.assign(step := momentum * mom.read() + lr * grad / (energy + epsilon).sqrt())
    var.subtract(step)


@optimizer("CenteredRMSProp")
def _centered_rms_prop(var: Slot, mg: Slot, ms: Slot, mom: Slot, *operands: Term) -> None:
    lr, rho, momentum, epsilon, grad = operands
    one = grad.lift(1)
    ms.assign(energy := grad * grad * (one - rho) + ms.read() * rho)
    mg.assign(mean := grad * (one - rho) + mg.read() * rho)
    step = momentum * mom.read() + lr * grad / (energy - mean.square() + epsilon).sqrt()
    mom.assign(step)
    var.subtract(step)


def _signed_step(m: Slot, decay: Term, beta: Term, grad: Term) -> Term:
    """How far the gradient agrees with its running mean."""
    m.assign(mean := m.read() * beta + grad * (1 - beta))
    return decay * (grad.sign() * mean.sign())


@optimizer("AddSign")
def _add_sign(
    var: Slot, m: Slot, lr: Term, alpha: Term, decay: Term, beta: Term, grad: Term
) -> None:
    var.subtract(lr * (alpha + _signed_step(m, decay, beta, grad)) * grad)


@optimizer("PowerSign")
def _power_sign(
    var: Slot, m: Slot, lr: Term, logbase: Term, decay: Term, beta: Term, grad: Term
) -> None:
    var.subtract(lr * (logbase * _signed_step(m, decay, beta, grad)).apply("Exp") * grad)


def _proximal_step(
    var: Slot, lr: Term, l1: Term, l2: Term, grad: Term, one: Term, zero: Term
) -> None:
    moved = var.read() - grad * lr
    shrunk = moved.sign() * (abs(moved) - lr * l1).maximum(zero)
    var.assign(select(l1 > zero, shrunk, moved) / one.apply("Add", lr * l2))


@optimizer("ProximalGradientDescent")
def _proximal_descent(var: Slot, lr: Term, l1: Term, l2: Term, grad: Term) -> None:
    _proximal_step(var, lr, l1, l2, grad, grad.lift(1), grad.lift(0))


@optimizer("ProximalAdagrad")
def _proximal_adagrad(var: Slot, accum: Slot, lr: Term, l1: Term, l2: Term, grad: Term) -> None:
    one, zero = grad.lift(1), grad.lift(0)
    total = accum.read() + grad.square()
    _proximal_step(var, lr * total.apply("Rsqrt"), l1, l2, grad, one, zero)
    accum.assign(total)


@optimizer("Ftrl", "FtrlV2")
def _ftrl(
    var: Slot, accum: Slot, linear: Slot, *operands: Term, multiply_linear_by_lr: bool
) -> None:
    grad, lr, l1, l2, *shrinkage, lr_power = operands
    weights, before = var.read(), accum.read()
    accum.assign(after := before + grad.square())
    if shrinkage:
        grad = grad + 2 * shrinkage[0] * weights
    scale = after**-lr_power
    growth = scale - before**-lr_power
    if multiply_linear_by_lr:
        total = linear.read() + (grad * lr - growth * weights)
        l1, quadratic = l1 * lr, scale + 2 * l2 * lr
    else:
        total = linear.read() + (grad - growth / lr * weights)
        quadratic = scale / lr + 2 * l2
    linear.assign(total)
    var.assign(select(abs(total) > l1, (l1 * total.sign() - total) / quadratic, 0))
