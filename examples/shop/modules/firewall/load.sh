#!/bin/sh
# Managed by Kedge. Has the nft process of kedge-firewall.service replace its table in one transaction.
set -eu
ports=$(sshd -G 2>/dev/null | sed -n 's/^listenaddress .*:\([0-9]*\).*/\1/p' | paste -sd,)
mark=loaded-$(date +%s%N)
echo "include \"/etc/kedge-firewall.nft\"; add element inet kedge ssh { ${ports:-22} }; add chain inet kedge $mark" >/run/kedge-firewall/commands

# nft gives no answer, so the mark tells that the rules are in force. The unit's timeout ends the wait.
until nft list chain inet kedge "$mark" >/dev/null 2>&1; do sleep 0.05; done
