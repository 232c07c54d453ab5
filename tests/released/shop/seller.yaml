name: seller
agent: agent.py:companies
world: {snapshot: march.json, interface: "seatrial.graph:SnapshotSellerData"}
cases:
  - {id: companies, input: example, expect: {contains: ["2026-03-02: Example"], calls: [find_companies]}}
