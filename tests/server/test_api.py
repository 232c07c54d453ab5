def test_an_empty_store_lists_no_runs(serve):
    http = serve().http
    assert http.get("/api/runs").json() == {"items": [], "next": None}
    assert http.get("/api/runs?limit=0").status_code == 422
    assert http.get("/api/runs?after=x").status_code == 404
