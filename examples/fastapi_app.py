"""A shop's support desk. `uvicorn fastapi_app:app` serves it, and docs/embedding.md explains it."""

from collections.abc import AsyncIterator, Iterator
from typing import Annotated

from fastapi import Body, Depends, FastAPI, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from sqlalchemy import create_engine, text
from sqlalchemy.orm import Session

import signoff

app, engine = FastAPI(), create_engine("sqlite:///shop.db")


def my_orders(customer: str, db: signoff.Deps[Session]) -> list[dict[str, int]]:
    """List the customer's orders."""
    with db.begin():  # so that no connection is held while a model thinks
        rows = db.execute(text("SELECT id, total, refunded FROM orders WHERE customer = :who"), {"who": customer})
        return [dict(row) for row in rows.mappings()]


def refund(order: int, customer: str, db: signoff.Deps[Session]) -> str:
    """Refund one of the customer's orders in full."""
    pay = "UPDATE orders SET refunded = total WHERE id = :id AND customer = :who AND refunded = 0 RETURNING total"
    with db.begin():
        if (total := db.scalar(text(pay), {"id": order, "who": customer})) is None:
            raise LookupError("The customer has no such order to refund.")
    return f"Refunded ${total}."


own = {"customer": "context.user"}  # No model sees or sets `customer`.
tools = [signoff.tool(my_orders, effect="read", bind=own), signoff.tool(refund, effect="irreversible", bind=own)]
billing = {"does": "Looks up and refunds orders", "tools": tools}
team = signoff.Team(name="shop", models={"cheap": {"model": "gpt-6-luna"}}, workers={"billing": billing})


def session() -> Iterator[Session]:
    with Session(engine) as db:
        yield db


def user(key: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> str:
    with engine.connect() as db:  # Put your own login here.
        if name := db.scalar(text("SELECT name FROM users WHERE token = :key"), {"key": key.credentials}):
            return str(name)
    raise HTTPException(401)


def staff(name: Annotated[str, Depends(user)]) -> str:
    with engine.connect() as db:
        if db.scalar(text("SELECT staff FROM users WHERE name = :name"), {"name": name}):
            return name
    raise HTTPException(403)


Db = Annotated[Session, Depends(session, scope="request")]  # open until the stream has ended
Field = Annotated[str, Body(embed=True)]


@app.post("/chat")
async def chat(message: Field, name: Annotated[str, Depends(user)], db: Db) -> AsyncIterator[dict[str, str]]:
    async for event in team.astream(message, thread="support", context={"user": name}, deps=db):
        # What the other events hold names tools and rules, and is not for customers.
        yield {"type": event["type"], "text": event["text"] if event["type"] == "text" else ""}


@app.get("/approvals", dependencies=[Depends(staff)])
async def approvals() -> list[signoff.Approval]:
    return await team.aapprovals()


@app.post("/approvals/{approval}")
async def approve(approval: str, digest: Field, name: Annotated[str, Depends(staff)], db: Db) -> signoff.Result:
    try:
        return await team.aapprove(approval, by=name, digest=digest, deps=db)
    except signoff.SignoffError as error:
        raise HTTPException(409, str(error)) from error
