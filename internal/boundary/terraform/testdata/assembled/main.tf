terraform {
  required_providers {
    cloudinit = { source = "registry.terraform.io/hashicorp/cloudinit" }
  }
}

variable "join_token" {
  default   = "hunter2-not-a-real-token"
  sensitive = true
}

# The provider's output is not marked sensitive, though the token is in it.
data "cloudinit_config" "vault" {
  part {
    content = "#cloud-config\nusers:\n  - name: vault\n    gecos: ${var.join_token}\n"
  }
}

resource "terraform_data" "vault" {
  input = { name = "vault-001", user_data = data.cloudinit_config.vault.rendered }
}
