type: Host
name: lb1
labels: {role: lb, address: 192.0.2.10}
---
type: Host
name: web1
labels: {role: web, address: 192.0.2.11}
---
type: Host
name: web2
labels: {role: web, address: 192.0.2.12}
---
type: Host
name: db1
labels: {role: db, address: 192.0.2.20}
---
type: Host
name: cache1
labels: {role: cache, address: 192.0.2.30}
