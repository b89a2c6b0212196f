# terraform_data stands in for a cloud's instances, so that this can be planned and applied with no account.
# The audit reads user_data in the same way from aws_instance and the like.

variable "web_servers" {
  type    = set(string)
  default = ["web-001", "web-002"]
}

variable "nginx_version" {
  type    = string
  default = "1.18.0-6ubuntu14"
}

resource "terraform_data" "network" {
  input = { cidr_block = "10.40.0.0/16" }
}

resource "terraform_data" "web" {
  for_each = var.web_servers

  input = {
    name = each.key
    size = "medium"
    user_data = templatefile("${path.module}/web.yaml.tftpl", {
      hostname      = each.key
      nginx_version = var.nginx_version
      network_id    = terraform_data.network.id
    })
  }
}

resource "terraform_data" "others" {
  for_each = toset(["db-001", "db-002", "edge-001", "edge-014"])

  input = {
    name      = each.key
    size      = "large"
    user_data = "#cloud-config\n${yamlencode({ hostname = each.key })}"
  }
}
