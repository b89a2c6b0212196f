terraform {
  required_providers {
    cloudinit = { source = "registry.terraform.io/hashicorp/cloudinit" }
  }
}

variable "nginx_version" {
  type    = string
  default = "1.20.0"
}

variable "join_token" {
  type      = string
  sensitive = true
}

variable "disk" {
  type    = object({ size = number, kind = optional(string, "ssd") })
  default = { size = "40" }
}

locals {
  names    = [for i in range(2) : format("web-%03d", i + 1)]
  packages = concat(["curl"], ["nginx=${var.nginx_version}"])
}

resource "terraform_data" "web" {
  for_each = toset(local.names)
  input = {
    name = each.key
    disk = var.disk
    user_data = templatefile("${path.module}/web.yaml.tftpl", {
      name     = each.key
      packages = local.packages
      motd     = base64encode(file("motd"))
    })
  }
}

data "cloudinit_config" "db" {
  part {
    content_type = "text/cloud-config"
    content      = yamlencode({ timezone = "Europe/Oslo", packages = [["postgresql", "15+248"]] })
  }
  dynamic "part" {
    for_each = ["swappiness"]
    content {
      content = <<-SH
        #!/bin/sh
        sysctl -w vm.${part.value}=10
      SH
    }
  }
}

resource "terraform_data" "db" {
  input = { name = "db-001", user_data_base64 = data.cloudinit_config.db.rendered }
}

module "cache" {
  source = "./modules/pool"
  size   = 2
}

resource "terraform_data" "late" {
  input = {
    name      = "late-001"
    peer      = terraform_data.db.id
    user_data = <<-YAML
      #cloud-config
      timezone: UTC
      write_files:
        - path: /etc/peer
          content: ${terraform_data.db.id}
    YAML
  }
}

resource "terraform_data" "secret" {
  input = {
    name      = "vault-001"
    seal      = var.join_token
    user_data = "#cloud-config\nusers:\n  - name: vault\n    gecos: ${var.join_token}\n"
  }
}

resource "terraform_data" "functions" {
  input = {
    yaml     = yamlencode({ b = [1, true, "x y"], a = { c = "d\ne" } })
    json     = jsonencode({ b = 1.5, a = "<" })
    lookup   = lookup({ a = 1 }, "b", "fallback")
    coalesce = coalesce("", null, "third")
    length   = length("héllo") + length({ a = 1 }) + length([1, 2])
    replace  = replace(replace("a-b-c", "-", "_"), "/_(.)$/", "+$1")
    try      = try(var.disk.missing, "none")
    base64   = base64decode(filebase64("motd"))
    choice   = var.disk.size > 20 ? upper("large") : "small"
    loop     = "%{for k, v in { x = 1, y = 2 }}${k}=${v};%{endfor}"
    merged   = merge({ a = 1 }, { a = 2, b = [3, 4] })
    indent   = indent(2, "a\nb")
    pool     = module.cache.last
  }
}
