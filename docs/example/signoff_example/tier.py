"""Sends a customer to the worker that is named after their plan, if the team has one."""

from signoff.extend import Routing, Unrouted


def tier(request: Unrouted) -> Routing | None:
    plan = request.context.get("plan")
    return request.to(plan, f"the customer's plan is {plan}") if plan in request.workers else None
