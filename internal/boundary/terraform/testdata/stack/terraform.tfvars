nginx_version = "1.22.1-9"
join_token    = "hunter2-not-a-real-token"
