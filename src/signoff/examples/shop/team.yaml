# A team for Fernhill Goods, a small, made-up homeware shop. Paths and Python modules are found beside this file.
language: en  # Of Signoff's own sentences: en, de, fr or es. `--context language=de` chooses it for one customer.
consent: read  # "Yes, go ahead with that" confirms too, if the reader finds a yes in it. Not on a small model.

workers:
  handbook:
    does: Answers questions about shop policy, such as returns, shipping, warranty, opening hours and staff leave
    examples:
      - How long do I have to return an item?
      - What is the refund policy?
      - Can I get a refund without a receipt?
      - When does the money come back after a return?
      - How much is express shipping?
      - Do you deliver abroad?
      - My parcel never arrived. What now?
      - How many days of leave do I get?
      - Do staff need a doctor's note when they are sick?
      - What time does the shop open on Saturday?
      - Are you open on public holidays?
      - Does the warranty cover a broken kettle?
    tools: [{documents: ./handbook}]
    checks: [grounded]

  analyst:
    does: Answers questions about orders, customers and sales figures
    examples:
      - How many orders did we get in March?
      - What were total sales in February?
      - What is the status of order 1042?
      - Look up order 1017
      - Has order 1033 shipped?
      - How many orders were refunded?
      - Which product sells best?
      - Who is our biggest customer?
      - What is the average order value?
      - Show revenue by month
      - List the orders that were cancelled
      - How much has Priya Nair spent with us?
      - How many kettles have we sold?
      - Compare January's sales with April's
    tools: [{tables: ./orders.csv}]
    checks: [grounded]

  billing:
    does: Issues a refund for an order
    examples:
      - Refund 25 on order 1042
      - Please refund order 1010, 18 dollars
      - Issue a refund of $40 for order 1023
      - Give the customer 15 back on order 1031
      - I want a refund for order 1008
      - Can you refund me $12? The order is 1055
      - Order 1019 arrived broken, so pay back 30
      - Process a partial refund of 10 on 1047
      - Send 20 back to the card that paid for order 1036
      - Reimburse the buyer of order 1004
      - We overcharged order 1028 by 5, please put that right
      - I'd like my money back for order 1050
    instructions: {file: billing.md}
    tools:
      - python: "shop:refund"
        effect: irreversible  # So it would wait for an approver, if no rule decided otherwise.
        describe:  # What people read in a confirmation, on an approver's card and in a receipt.
          en: Refund {amount:USD} on order {order_id}
          de: Erstattung von {amount:USD} für Bestellung {order_id}
          fr: Remboursement de {amount:USD} sur la commande {order_id}
          es: Reembolso de {amount:USD} del pedido {order_id}
    # Against text that someone has planted in what a worker reads. A person decides if a value came only from such
    # text, and, where a rule would allow a refund, unless the customer's own words ask for it.
    checks: [provenance, asked]

routes:
  # An instruction to refund goes straight to billing. A question about refunds is left to the router, and so is a
  # request that goes on to ask for something else.
  - to: billing
    match: >-
      (?isx) ^ \s* ((can|could|would|will) \s you \s)? (please,? \s)?
      ( refund \s (me|us|my|the|order|for|\$?\d+)
      | (issue|process|send|give|i \s (want|need|would \s like)|i'd \s like) \s (\S+ \s){0,3}? refund )
      \b (?! .* \b (and|also|then|policy|policies|rules?|how|what|when|which|who|why) \b )
  - {to: billing, match: '(?i)^\s*(bitte,?\s)?(erstatte|rembourse|reembols[ae])(n|z)?\b'}  # The same in other languages.

# Where conversations keep to one subject, `same_worker` saves a routing call at each turn:
# router: {tiers: [routes, follow_up, classifier, same_worker, model]}

rules:
  - {name: ask-the-customer, tool: refund, then: confirm}
  - {name: large-refund, tool: refund, when: "args.amount > 100", then: pause, message: Refunds over 100 need approval.}
  - {name: big-refund, tool: refund, when: "args.amount > 500", then: deny, message: Refunds over 500 are not allowed.}
  - {name: empty-refund, tool: refund, when: "args.amount <= 0", then: deny, message: A refund must be more than 0.}

limits: {usd: 0.50}
