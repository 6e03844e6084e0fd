"""The next simpler random part after a singular fit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mlrflow.design import Design
from mlrflow.estimators.mixed.variances import FactorFit
from mlrflow.formula import RandomTerm


def simpler(factors: Sequence[FactorFit]) -> tuple[RandomTerm, ...]:
    return tuple(
        kept
        for one in factors
        for term, design, rank in zip(one.factor.terms, one.factor.designs, one.ranks, strict=True)
        for kept in _simpler_term(term, design, rank)
    )


def _simpler_term(term: RandomTerm, design: Design, rank: int) -> Iterator[RandomTerm]:
    """A term without variance goes. Otherwise correlations go before slopes, whose loss would narrow the intervals."""
    if rank == design.width:
        yield term
    elif rank and any(encoder.levels for encoder in design.encoders.values()):
        yield replace(term, terms=term.terms[:-1], intercept=True)
    elif rank and len(term.terms) + term.intercept > 1:
        yield from [RandomTerm(term.factor)] * term.intercept
        yield from (RandomTerm(term.factor, (slope,), intercept=False) for slope in term.terms)
