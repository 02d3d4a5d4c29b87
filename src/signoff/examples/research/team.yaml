# A research team for a made-up question: what is to become of the Marrow Creek footbridge?
consent: read  # Where a rule asks the user to confirm, more than a plain yes counts.

workers:
  researcher:
    does: Answers questions about the footbridge from the official reports and the press, and says what is unconfirmed
    examples:
      - How much will the repair cost?
      - How long will the bridge be closed?
      - How did the council vote?
      - What did the survey find?
      - How many people can the bridge carry?
      - Who pays for the repair?
    instructions: Prefer the reports. Call a claim that only the press makes unconfirmed, in the same sentence.
    tools:
      - {documents: ./reports, rank: primary}
      - {documents: ./press, rank: secondary}
    # What only the press says is sent back, unless it is called unconfirmed. A person sees a planted link first.
    checks: [grounded, primary_sources, provenance]

  writer:
    does: Writes a briefing from findings that it is given. It cannot look anything up
    instructions: Use only the findings that you are given, and keep their figures as they are.
    checks: [grounded]

flows:
  briefing:  # The questions are researched side by side, and each answer is checked before the writer gets it.
    steps:
      - worker: researcher
        goal: "{item}"
        for_each:
          - In how many deck beams did the survey find rot?
          - How much will the repair cost?
          - How long will the bridge be closed?
      - worker: writer
        goal: Write a briefing of three sentences on the footbridge, one for each finding.

routes:  # The first that matches wins, so no model is asked to route.
  - {match: '(?i)\bbrief(ing)?\b', to: briefing}
  - {match: '\S', to: researcher}

limits: {usd: 0.50}
