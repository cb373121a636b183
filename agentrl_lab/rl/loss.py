"""The loss of each token:

correction × policy loss  +  kl_coef × KL(policy ‖ reference)  -  entropy_coef × entropy
"""

import torch
from torch import Tensor

from agentrl_lab.algos.kl import kl_estimate
from agentrl_lab.algos.off_policy import correction_weights, sequence_log_ratios
from agentrl_lab.lm.logprobs import ActionLogits
from agentrl_lab.rl.batch import Experience, Index
from agentrl_lab.rl.methods import find_policy_loss
from agentrl_lab.rl.settings import AlgoSettings


class TokenLoss:
    def __init__(self, algo: AlgoSettings, temperature: float) -> None:
        self.algo, self.temperature = algo, temperature
        self.policy_loss = find_policy_loss(algo.loss)

    def __call__(
        self, logits: ActionLogits, experience: Experience, at: Index, kl_coef: float
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """One micro-batch's losses, (rows, tokens), and metrics for each of its actions.

        Args:
            logits: under the policy being trained.
            at: picks this micro-batch out of the tensors in `experience`.
        """
        algo, actions = self.algo, experience.rollouts.tokens.actions[at]
        log_probs = logits.log_probs(self.temperature)
        sampled, old = experience.rollouts.log_probs[at], log_probs.detach()
        if experience.old_log_probs is not None:  # with one update a step, the two are equal
            old = experience.old_log_probs[at]
        new = log_probs
        if algo.ratio == "sequence":  # GSPO: every token gets its sequence's mean log-ratio
            new = old + sequence_log_ratios(log_probs, old, actions)[:, None]

        losses = self.policy_loss(new, old, experience.advantages[at], actions, algo)
        assert algo.correction != "auto"
        weights = correction_weights(algo.correction, old, sampled, actions, *algo.correction_range)
        losses = losses * weights

        if experience.reference_log_probs is not None and algo.kl_coef and algo.kl_in == "loss":
            reference = experience.reference_log_probs[at]
            kl = kl_estimate(log_probs, reference, actions, algo.chosen_kl_estimator)
            if algo.kl_correction:  # the ratio's gradient accounts for which tokens get sampled
                kl = kl * (new - old).exp()
            losses = losses + kl_coef * kl

        with torch.set_grad_enabled(bool(algo.entropy_coef)):
            entropy = logits.entropy(self.temperature)
        losses = losses - algo.entropy_coef * entropy

        change = (new - old)[actions].expm1()
        metrics = {
            "entropy": entropy[actions],
            "clipped": (change < -algo.clip_low) | (change > algo.clip_high),
        }
        if algo.mask_observations:  # an observation was never sampled
            metrics["sampler_gap"] = (old - sampled)[actions].abs()
        if algo.correction != "none":
            metrics["masked"] = weights[actions] == 0
        return losses, metrics
