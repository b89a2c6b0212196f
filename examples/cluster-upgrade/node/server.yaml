datum: v1alpha1
type: Package
name: nginx-light
---
datum: v1alpha1
type: File
name: site
requires: ["Package[nginx-light]"]
desired:
  path: /etc/nginx/conf.d/shop.conf
  mode: "0644"
  content: |
    server {
        listen 8080;
        root /usr/share/shop;
        location = /healthz {
            if (-f /var/lib/shop-drained) { return 503; }
            try_files /version =503;
        }
    }
