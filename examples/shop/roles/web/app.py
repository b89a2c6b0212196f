"""Each request is an order: PostgreSQL stores it, and Redis counts it."""
import contextlib, http.server, os, socket
import psycopg2, redis

cache = redis.Redis(os.environ["CACHE_HOST"], password=os.environ["CACHE_PASSWORD"])

def order():
    with contextlib.closing(psycopg2.connect(dbname="shop", user="shop")) as db, db, db.cursor() as sql:
        sql.execute("CREATE TABLE IF NOT EXISTS orders (id serial, web text)")
        sql.execute("INSERT INTO orders (web) VALUES (%s) RETURNING id", [socket.gethostname()])
        return f"order {sql.fetchone()[0]} by {socket.gethostname()}, visit {cache.incr('visits')}\n"

class Shop(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        page = "ok\n" if self.path == "/healthz" else order()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(page.encode())

http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Shop).serve_forever()
