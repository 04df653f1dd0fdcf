# The sets that the benchmark plans and creates. It turns the marked comment into code for our provider.

variable "subnet_id" { type = string }
variable "sets" { default = 1 }
variable "instances" { default = 2 }
variable "image_version" { default = "1.0.0" }

resource "azurerm_linux_virtual_machine_scale_set" "web" {
  # ours: provider = vmss
  count                  = var.sets
  name                   = "web-${count.index}"
  computer_name_prefix   = "web"
  resource_group_name    = "bench"
  location               = "westeurope"
  sku                    = "Standard_D2s_v5"
  instances              = var.instances
  admin_username         = "azureuser"
  overprovision          = false
  single_placement_group = false

  admin_ssh_key {
    username   = "azureuser"
    public_key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIFhmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZm"
  }

  source_image_reference {
    publisher = "Canonical"
    offer     = "ubuntu-24_04-lts"
    sku       = "server"
    version   = var.image_version
  }

  os_disk {
    caching              = "ReadWrite"
    storage_account_type = "Standard_LRS"
  }

  network_interface {
    name    = "primary"
    primary = true

    ip_configuration {
      name      = "primary"
      primary   = true
      subnet_id = var.subnet_id
    }
  }
}
