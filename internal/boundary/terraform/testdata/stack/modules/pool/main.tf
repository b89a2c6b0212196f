variable "size" {
  type = number
}

resource "terraform_data" "node" {
  count = var.size
  input = {
    name        = "cache-${count.index}"
    custom_data = base64gzip(file("${path.module}/setup.sh"))
  }
}

output "last" {
  value = "cache-${var.size - 1}"
}
