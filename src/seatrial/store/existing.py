from seatrial.store.location import store_exists as store_exists
